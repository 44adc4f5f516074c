"""Bags, dataset folders and live messages, turned into frames."""
