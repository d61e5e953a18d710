"""Define a pydantic model whose field refers back to it through a type alias."""

from pydantic import BaseModel
from typing_extensions import TypeAliasType

Manager = TypeAliasType("Manager", "Employee")


class Employee(BaseModel):
    name: str
    boss: Manager


Employee.model_rebuild()
print(Employee.model_json_schema())
