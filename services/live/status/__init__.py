"""Tells users why gangs wait, through conditions, Events, metrics and logs."""
