"""Converts between rows and Arrow tables. Imported only when a table is given or asked for."""
