"""Helps the C extension to read a call's arrays and streams, and decodes what it has read."""
