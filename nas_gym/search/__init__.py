"""A search: the rules that charge every agent alike, and the record that it leaves."""
