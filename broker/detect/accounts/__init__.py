"""Rival accounts of what an ordinary object leaves unexplained, and where a spectrum departs from one."""
