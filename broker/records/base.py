"""What every record and each of its parts is built on."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A part of a message."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)
