"""Files, object dialects and the live client: everything that turns the outside world into rows."""
