"""Validating one flat set of keys with several models, such as core's and those of plugins."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError

ModelT = TypeVar("ModelT", bound="SectionedModel")


class SectionedModel(BaseModel):
    """A model that carries sections: the other models that were validated from the same keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    _sections: tuple[SectionedModel | InvalidSection, ...] = PrivateAttr(default=())
    _written: Mapping[str, Any] | None = PrivateAttr(default=None)

    def sections(self) -> list[SectionedModel]:
        """This model and its valid sections."""
        return [self, *(each for each in self._sections if isinstance(each, SectionedModel))]

    def with_sections(self, sections: Iterable[SectionedModel]) -> Self:
        """A copy that has these sections instead of its own."""
        copy = self.model_copy()
        copy._sections = tuple(sections)
        return copy

    def given_keys(self) -> set[str]:
        """The keys that were given a value, in any section."""
        return self.model_fields_set.union(*(each.model_fields_set for each in self._sections))

    def written(self, keys: Collection[str]) -> dict[str, Any]:
        """These keys as they were given to `ModelGroup`. A validator may not accept its own result."""
        return {key: value for key, value in (self._written or {}).items() if key in keys}

    def _find(self, model: type[ModelT]) -> ModelT | None:
        """Raises `ValidationError` for an alternative that rejected its keys."""
        if isinstance(self, model):
            return self
        subclass = None
        for each in self._sections:
            if type(each) is model:
                return each
            if type(each) is InvalidSection and each.model is model:
                raise each.error
            if subclass is None and model in type(each).__mro__:
                subclass = each
        return subclass  # type: ignore[return-value]


class InvalidSection:
    """An alternative that rejected its keys. That only matters if it is the one that gets used."""

    def __init__(self, model: type[SectionedModel], keys: Mapping[str, Any], error: ValidationError) -> None:
        self.model = model
        self.model_fields_set = {key for key, value in keys.items() if value is not None}
        self.error = error


class ModelGroup(Generic[ModelT]):
    """Gives each model the keys that it declares. Several models may declare the same key.

    Every model in `sections` must accept its keys. Of the `alternatives`, only the one that is used must.
    """

    def __init__(
        self,
        main: type[ModelT],
        sections: Iterable[type[SectionedModel] | None] = (),
        alternatives: Iterable[type[SectionedModel] | None] = (),
    ) -> None:
        self.main = main
        self.sections = [model for model in dict.fromkeys(sections) if model and model is not main]
        self.alternatives = [model for model in dict.fromkeys(alternatives) if model]
        self._declared = {model: frozenset(model.model_fields) for model in (*self.sections, *self.alternatives)}
        models: list[type[SectionedModel]] = [*self._declared, main]
        self.fields = {key: field for model in models for key, field in model.model_fields.items()}
        self._not_for_main = self.fields.keys() - main.model_fields.keys()
        self._defaults: dict[type[SectionedModel], SectionedModel] = {}

    def validate(self, given: Mapping[str, Any]) -> ModelT:
        """Return the main model with its sections, or raise `ValidationError`. The main model reports unknown keys."""
        result = self.main.model_validate({key: given[key] for key in given if key not in self._not_for_main})
        result._written = given
        if self._declared:
            result._sections = tuple([self._validate_section(model, given) for model in self._declared])
        return result

    def _validate_section(
        self, model: type[SectionedModel], given: Mapping[str, Any]
    ) -> SectionedModel | InvalidSection:
        declared = self._declared[model]
        keys = {key: given[key] for key in given if key in declared}
        try:
            if keys:
                return model.model_validate(keys)
            # Most calls give no key of most sections. Models are frozen, so those calls can share one instance.
            if model not in self._defaults:
                self._defaults[model] = model.model_validate({})
            return self._defaults[model]
        except ValidationError as error:
            if model in self.sections:
                raise
            return InvalidSection(model, keys, error)
