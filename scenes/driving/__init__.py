"""A closed loop: a simulated robot drives on the map that it makes."""
