"""Muster for Python scripts: see muster.client."""
