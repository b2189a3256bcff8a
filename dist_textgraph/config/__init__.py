"""Typed settings, one module for each section."""
