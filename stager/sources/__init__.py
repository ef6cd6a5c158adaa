"""Listing and reading the places where data lives."""
