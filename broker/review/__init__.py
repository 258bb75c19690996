"""What people do with alerts once they have them: mark them, find more like them, and choose targets."""

from pathlib import Path

DEFAULT_MARKS = Path("marks.sqlite")
