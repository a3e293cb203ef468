"""Reads what a reply in free text says: a choice, a number, JSON, or a call of a tool."""
