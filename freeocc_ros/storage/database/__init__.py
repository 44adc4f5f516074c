"""Map format 3: a SQLite database in which every row has a checksum."""
