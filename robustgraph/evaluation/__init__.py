"""Scoring methods over seeds, and summarising what attacks did to them."""
