"""Has the reference list the keywords that `takes_options` gives a function, with defaults."""

import inspect
import pkgutil
import re

import griffe


class Options(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        if not any(each.callable_path.endswith(".takes_options") for each in func.decorators):
            return
        del func.parameters["options"]
        for name, parameter in inspect.signature(
            pkgutil.resolve_name(func.path)
        ).parameters.items():
            if name not in func.parameters:
                without_modules = re.sub(
                    r"\w+\.", "", inspect.formatannotation(parameter.annotation)
                )
                func.parameters.add(
                    griffe.Parameter(
                        name,
                        annotation=without_modules,
                        kind=griffe.ParameterKind.keyword_only,
                        default=repr(parameter.default),
                    )
                )
