"""Random expressions, each with NumPy's value and a bound on a right answer's distance from it."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

TYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "bool": "?", "i8": "i1", "u8": "u1", "i16": "i2"}
TYPES |= {"u16": "u2", "i32": "i4", "u32": "u4", "i64": "i8", "u64": "u8"}


def _real(x):
    return x.astype(np.result_type(x, np.float16))


def _erf(x):
    return np.vectorize(math.erf, otypes="d")(x).astype(_real(x).dtype)


# These round once, so they are exact wherever their result can be.
BASIC = {
    "({} + {})": np.add,
    "({} - {})": np.subtract,
    "({} * {})": np.multiply,
    "(-{})": np.negative,
    "abs({})": np.abs,
    "minimum({}, {})": np.minimum,
    "maximum({}, {})": np.maximum,
    "clip({}, {}, {})": lambda a, b, c: np.minimum(np.maximum(a, b), c),
}
SMOOTH = {
    "({} / {})": np.divide,
    "power({}, {})": np.power,
    "erf({})": _erf,
    "sigmoid({})": lambda x: 1 / (1 + np.exp(-_real(x))),
} | {
    f"{name}({{}})": getattr(np, name)
    for name in ("sqrt", "exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "sin", "cos")
}
# Nothing is known of these unless their arguments are exact.
JUMPING = {
    "({} < {})": np.less,
    "({} >= {})": np.greater_equal,
    "({} == {})": np.equal,
    "({} != {})": np.not_equal,
    "({} & {})": np.bitwise_and,
    "({} | {})": np.bitwise_or,
    "({} ^ {})": np.bitwise_xor,
    "(~{})": np.invert,
    "({} // {})": np.floor_divide,
    "({} % {})": np.mod,
    "where({}, {}, {})": np.where,
    "sign({})": np.sign,
    "floor({})": np.floor,
    "rint({})": np.rint,
    "isfinite({})": np.isfinite,
} | {f"{name}({{}})": (lambda x, code=code: x.astype(code)) for name, code in TYPES.items()}
REDUCTIONS = ("sum", "mean", "var", "std", "min", "max", "argmin", "argmax")


@dataclass
class Term:
    text: str
    value: object  # An array, or a Python number.
    error: object = 0.0

    @property
    def wide(self):
        return np.asarray(self.value, "d")


def _working_epsilon(value):
    return np.finfo("d" if value.dtype == "d" else "f").eps


def _is_inexact(terms):
    return sum(np.asarray(term.error) for term in terms) != 0


def _bounded(text, value, ideal, error):
    """Beyond the finite numbers, only what involves no rounding is checked."""
    special = (value == ideal) | (np.isnan(value) & np.isnan(ideal))
    finite = np.isfinite(value) & np.isfinite(ideal)
    error = np.where(
        finite, error + abs(value - ideal), np.where(special & (error == 0), 0, np.inf)
    )
    return Term(text, value, np.where(np.isnan(error), np.inf, error))


def apply(template, terms):
    function = (BASIC | SMOOTH | JUMPING)[template]
    text = template.format(*(term.text for term in terms))
    value = np.asarray(function(*(term.value for term in terms)))
    unknown = np.where(_is_inexact(terms), np.inf, np.zeros(value.shape))
    is_cast = template.startswith(("i", "u")) and template[1].isdigit()
    if is_cast and terms[0].value.dtype.kind == "f":  # Out of range, NumPy promises nothing.
        limits = np.iinfo(value.dtype)
        unknown[~((terms[0].wide >= limits.min) & (terms[0].wide < limits.max))] = np.inf
    if value.dtype.kind != "f":
        return Term(text, value, unknown)
    if template in JUMPING:  # A remainder or a quotient may be kept unrounded.
        rounds = "%" in template or "//" in template
        return Term(text, value, unknown + rounds * np.nan_to_num(np.spacing(abs(value))))

    ideal = function(*(term.wide for term in terms))
    spread = np.zeros(value.shape)
    for signs in itertools.product((-1, 1), repeat=len(terms)):
        moved = function(*(t.wide + sign * t.error for t, sign in zip(terms, signs, strict=True)))
        spread = np.maximum(spread, np.where(_is_inexact(terms), abs(moved - ideal), 0))
    rounding = np.nan_to_num(abs(ideal), posinf=0) * _working_epsilon(value)
    if template in SMOOTH:
        for term in terms:  # A pole or a turn may lie within the bound.
            spread = np.where(term.error > np.minimum(abs(term.wide), 1) / 20, np.inf, spread)
        ulps = 2**8 if value.dtype == "f2" else 8
        flushed = np.finfo(value.dtype).smallest_subnormal * np.isfinite(ideal).astype("d")
        return _bounded(text, value, ideal, spread + ulps * rounding + flushed)
    is_rounded = (value != ideal) | (spread != 0)
    return _bounded(text, value, ideal, spread + is_rounded * rounding)


def reduce(name, term, axes):
    text = f"{name}({term.text}, axis={axes})"
    error = np.broadcast_to(term.error, term.value.shape)
    if name.startswith("arg") and isinstance(axes, tuple):  # NumPy takes one axis or all.
        moved = np.moveaxis(term.value, sorted(axes), range(-len(axes), 0))
        flat = moved.reshape(*moved.shape[: -len(axes)], -1)
        value = np.expand_dims(getattr(np, name)(flat, axis=-1), axes)
    else:
        value = np.asarray(getattr(np, name)(term.value, axis=axes, keepdims=True))
    carried = error.sum(axis=axes, keepdims=True)
    if value.dtype.kind != "f" or name in ("var", "std"):
        carried = np.where(carried != 0, np.inf, 0)
    if value.dtype.kind != "f" or name in ("min", "max"):
        return Term(text, value, carried)
    ideal = getattr(np, name)(term.wide, axis=axes, keepdims=True)
    size = getattr(np, "sum" if name == "sum" else "max")(abs(term.wide), axis=axes, keepdims=True)
    rounding = 32 * _working_epsilon(value) * (size**2 if name == "var" else size)
    return _bounded(text, value, ideal, carried + rounding)


def random_view(random, shape, dtype):
    """Of that shape, but perhaps transposed, padded, misaligned, stepped or reversed."""
    plain = random.random() < 0.6
    order = np.arange(len(shape)) if random.random() < 0.7 else random.permutation(len(shape))
    steps = [1 if plain else int(random.choice([1, 1, 1, 2, -1])) for _ in shape]
    starts = [0 if plain else int(random.choice([0, 0, 1, 8])) for _ in shape]
    stored = [shape[axis] * abs(steps[axis]) + starts[axis] for axis in order]
    if np.dtype(dtype).kind == "f":
        base = (random.integers(-24, 25, stored) / 8).astype(dtype)
    elif random.random() < 0.7:
        base = random.integers(-4 * (np.dtype(dtype).kind == "i"), 5, stored).astype(dtype)
    else:
        base = random.integers(-(2**63), 2**63, stored).astype(dtype)
    view = np.asarray(base).transpose(np.argsort(order))
    view = view[(*(slice(start, None) for start in starts), ...)]
    return view[(*(slice(None, None, step) for step in steps), ...)]


class Case:
    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.shape = self._shape()
        self.types = random.choice([*TYPES.values(), *["f2", "f4"] * 4], random.integers(1, 3))
        self.operands = {}
        with np.errstate(all="ignore"):
            self.term = self._reduced() if self.shape and seed % 2 else self._term(3, True)
        self.operands = {k: v for k, v in self.operands.items() if k in self.term.text}

    def _shape(self):
        while True:
            extents = [1, 2, 3, 8, 16, 17, 40, 64, 96, 130, 256, 1001, 2048, 9000]
            shape = self.random.choice(extents, self.random.choice([0, 1, 2, 2, 2, 3, 3, 4, 5]))
            if shape.prod() <= 20000:
                return tuple(map(int, shape))

    def _leaf(self, is_whole):
        name = f"x{len(self.operands):02}"
        shape = self.shape
        if not is_whole:
            if self.random.random() < 0.25:
                number = [2, 3, -1, 0.5, -1.25, 4.0][self.random.integers(6)]
                self.operands[name] = number
                return Term(name if self.random.random() < 0.5 else f"({number})", number)
            if self.random.random() < 0.5:
                shape = [extent if self.random.random() < 0.6 else 1 for extent in shape]
                shape = shape[self.random.integers(2) :]
        self.operands[name] = random_view(self.random, shape, self.random.choice(self.types))
        return Term(name, self.operands[name])

    def _combine(self, first, make_other, tables=(BASIC, BASIC, SMOOTH, JUMPING)):
        while True:
            template = str(self.random.choice(list(tables[self.random.integers(len(tables))])))
            terms = [first, *(make_other() for _ in range(template.count("{}") - 1))]
            try:
                # NumPy's where() wraps a scalar that does not fit, and its others refuse one.
                if template.startswith("where"):
                    np.add(terms[1].value, terms[2].value)
                    if not any(isinstance(term.value, np.ndarray) for term in terms[1:]):
                        continue
                return apply(template, terms)
            except (TypeError, OverflowError, ValueError):
                continue

    def _term(self, depth, is_whole):
        if depth == 0 or (depth < 3 and self.random.random() < 0.2):
            return self._leaf(is_whole)
        first = self._term(depth - 1, is_whole)
        if not isinstance(first.value, np.ndarray):
            return first
        return self._combine(first, lambda: self._term(depth - 1, False))

    def _reduced(self):
        rank = len(self.shape)
        chosen = tuple(axis for axis in range(rank) if self.random.random() < 0.5)
        axes = None if not chosen else chosen[0] - rank if len(chosen) == 1 else chosen
        term = self._term(int(self.random.integers(2)), True)
        for _ in range(2):
            reduced = reduce(str(self.random.choice(REDUCTIONS)), term, axes)
            if self.random.random() < 0.4:
                return reduced
            term = self._combine(term, lambda reduced=reduced: reduced, [BASIC])
        return term


def check(device, seed):
    """Gives the share of elements that the bound says something about."""
    case = Case(seed)
    text, wanted = case.term.text, case.term.value
    views = {k: (v.dtype, v.shape, v.strides) for k, v in case.operands.items() if np.ndim(v)}
    context = f"seed {seed}: {text} with {views}"
    inferred = device.empty_result(text, **case.operands)
    assert (inferred.dtype, inferred.shape) == (wanted.dtype, wanted.shape), context
    out = random_view(case.random, wanted.shape, wanted.dtype)
    base = out.base if out.base is not None else out
    before = base.copy()
    original = out.copy()
    device.evaluate(text, **case.operands, out=out)
    got = out.copy()
    out[...] = original
    assert np.array_equal(base, before), f"a write outside the output; {context}"

    error = np.broadcast_to(case.term.error, wanted.shape)
    is_right = (got == wanted) | (error == np.inf)
    if wanted.dtype.kind == "f":
        with np.errstate(all="ignore"):
            allowed = np.where(error > 0, 1.5 * error + np.spacing(abs(wanted)), 0)
            is_right |= abs(got.astype("d") - wanted) <= allowed
        is_right |= np.isnan(got) & np.isnan(wanted)
    assert is_right.all(), f"{got[~is_right][:4]} for {wanted[~is_right][:4]}; {context}"
    return np.mean(error != np.inf)
