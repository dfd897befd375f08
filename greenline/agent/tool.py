"""Makes a typed Python function into a tool that a model can call."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, get_type_hints

from pydantic import ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from greenline.agent.job import Job
from greenline.models.model import ToolSpec
from greenline.models.pictures import Picture


class ToolFailed(Exception):
    """The model is told the message, and goes on."""


class Output(NamedTuple):
    """What a tool returns when text alone is not enough. `pictures.scaled` makes a picture from an image file."""

    text: str
    pictures: tuple[Picture, ...] = ()


class PlainSchema(GenerateJsonSchema):
    """Without the titles that pydantic makes up, which only cost tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Tool:
    """The function's first parameter is the Job. Its docstring and other parameters are the model's to see."""

    def __init__(self, function: Callable[..., Awaitable[str | Output]]) -> None:
        self._function = function
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {
            name: (hints[name], ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in list(inspect.signature(function).parameters.items())[1:]
        }
        self._arguments = create_model(function.__name__, **fields)
        schema = self._arguments.model_json_schema(schema_generator=PlainSchema)
        del schema["title"]
        self.spec = ToolSpec(name=function.__name__, description=inspect.getdoc(function) or "", parameters=schema)

    async def __call__(self, job: Job, arguments: dict[str, Any]) -> Output:
        try:
            checked = self._arguments.model_validate(arguments)
        except ValidationError as error:
            raise ToolFailed(f"wrong arguments: {describe(error)}") from None
        output = await self._function(job, **dict(checked))
        return Output(output) if isinstance(output, str) else output


def describe(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}".removeprefix(": ") for e in error.errors())
