"""What every other part uses: errors, settings, safe files and text, and parallel work."""
