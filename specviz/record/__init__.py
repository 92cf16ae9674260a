"""Results as plain data: the events of a race, and the file formats that results are saved in."""
