"""The bundled demo: a lit, furnished living room, and the bag filmed in it."""
