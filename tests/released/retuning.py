"""What a later release may do to the encoder's defaults."""

from dataclasses import fields, replace

from rotrbm.encoder.branches import BRANCHES, Branch
from rotrbm.encoder.recipe import Recipe


def retune(monkeypatch):
    """Change every number among the defaults of the recipe and of its branches."""
    for cls in (Recipe, Branch, *BRANCHES.values()):
        for field in fields(cls):
            if field.name != "version" and hasattr(cls, field.name):
                monkeypatch.setattr(cls, field.name, changed(getattr(cls, field.name)))
        if cls is Recipe:
            version, *others = cls.__init__.__defaults__
            monkeypatch.setattr(cls.__init__, "__defaults__", (version + 1, *map(changed, others)))
        else:
            defaults = {name: changed(value) for name, value in cls.__init__.__kwdefaults__.items()}
            monkeypatch.setattr(cls.__init__, "__kwdefaults__", defaults)


def changed(value):
    if isinstance(value, tuple):
        return tuple(map(changed, value))
    if isinstance(value, Branch):
        return replace(value, **{name: changed(own) for name, own in vars(value).items()})
    if type(value) is float:
        return 0.8 * value
    return value + 4 if type(value) is int else value
