"""What every group of a user's settings has in common."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """It cannot be changed, and a misspelt name or a number that is not finite is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
