"""Afterword beside other memory libraries, against one scripted provider."""
