"""The criterion interface and the built-in criteria."""
