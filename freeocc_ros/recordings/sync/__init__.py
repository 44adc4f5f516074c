"""Messages on several topics, synchronised by their stamps into frames with poses."""
