"""Estimating a GPU program's time from the kernels that XLA chose. It is no measurement.

A kernel takes LAUNCH_SECONDS, and then as long as the slower of its memory traffic and its matrix product.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

LAUNCH_SECONDS = 2e-6
BYTES_PER_SECOND = 2.5e12
FLOPS_PER_SECOND = {"bf16": 600e12, "f16": 600e12, "f32": 300e12}
"""What an H100 reaches in practice."""

_NO_KERNEL = re.compile(r"parameter|constant|bitcast|.*tuple.*|.*-id|.*-done|opt-barrier|after-all")
_READS_A_PART, _WRITES_A_PART = ("slice", "dynamic-slice", "gather"), {"dynamic-update-slice": 1, "scatter": -1}
"""With the second, the operand that is written."""
_ARRAY = re.compile(r"(pred|[a-z]+(\d+))\w*\[([\d,]*)\]")
_HEADER = re.compile(r"(ENTRY )?%(\S+) .*\{")
_LINE = re.compile(r" +(?:ROOT )?%(\S+) = (.+?) ([a-z][\w-]*)\(([^)]*)\)(.*)")


@dataclass(frozen=True)
class Instruction:
    result: str
    operation: str
    operands: list[str]
    attributes: str

    @property
    def shapes(self) -> list[list[int]]:
        return [json.loads(f"[{sizes}]") for _, _, sizes in _ARRAY.findall(self.result)]

    @property
    def size(self) -> int:
        """The result's bytes."""
        bits = (int(width or 8) for _, width, _ in _ARRAY.findall(self.result))
        return sum(width * math.prod(shape) for width, shape in zip(bits, self.shapes, strict=True)) // 8

    def callee(self, role: str) -> list[str]:
        """Returns the computations that the attribute names, or those of several that are parted by bars."""
        return re.findall(r"%([\w.-]+)", " ".join(re.findall(rf"\b(?:{role})=(\{{.*?\}}|\S+)", self.attributes)))


Computation = dict[str, Instruction]


def estimate(hlo: str) -> Counter[str]:
    """Returns a compiled program's `kernels`, `bytes`, `flops`, `seconds`, `product_seconds` and `open_loops`.

    The last are loops of unknown length, which count for one turn. Of a conditional, the costliest branch counts.
    """
    return _cost(_computations(hlo), "")


def _computations(hlo: str) -> dict[str, Computation]:
    """The entry has the empty name."""
    found: dict[str, Computation] = defaultdict(dict)
    current = None
    for line in hlo.splitlines():
        if header := _HEADER.fullmatch(line):
            current = found["" if header[1] else header[2]]
        elif current is not None and (parts := _LINE.fullmatch(line)):
            current[parts[1]] = Instruction(parts[2], parts[3], re.findall(r"%([\w.-]+)", parts[4]), parts[5])
    return found


def _cost(program: dict[str, Computation], name: str) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in program[name].values():
        if each.operation == "conditional":
            branches = each.callee("branch_computations|true_computation|false_computation")
            total.update(max((_cost(program, branch) for branch in branches), key=lambda cost: cost["seconds"]))
        elif each.operation in ("while", "call"):
            turns = re.search(r'known_trip_count":\{"n":"(\d+)', each.attributes)
            total["open_loops"] += each.operation == "while" and not turns
            for inner in each.callee("body|condition|to_apply"):
                total.update({key: int(turns[1] if turns else 1) * n for key, n in _cost(program, inner).items()})
        elif not _NO_KERNEL.fullmatch(each.operation):
            total.update(_kernel(program, program[name], each))
    return total


def _kernel(program: dict[str, Computation], around: Computation, kernel: Instruction) -> dict:
    operands, flops, rate = [around[name] for name in kernel.operands], 0, 1.0
    moved = kernel.size + sum(operand.size for operand in operands)
    if kernel.operation == "fusion":
        moved -= sum(_untouched(program[kernel.callee("calls")[0]]))
    elif summed := re.search(r'lhs_contracting_dimensions":(\[.*?\])', kernel.attributes):
        inner = math.prod(operands[0].shapes[0][int(axis)] for axis in json.loads(summed[1]))
        flops, rate = 2 * inner * math.prod(kernel.shapes[0]), FLOPS_PER_SECOND[operands[0].result.partition("[")[0]]
        moved -= math.prod(kernel.shapes[-1]) * (len(kernel.shapes) > 1)  # cuBLAS's workspace, of bytes
    work = max(moved / BYTES_PER_SECOND, flops / rate)
    seconds = {"seconds": LAUNCH_SECONDS + work, "product_seconds": work if flops else 0}
    return {"kernels": 1, "bytes": moved, "flops": flops} | seconds


def _untouched(fusion: Computation) -> Iterator[int]:
    """Yields the bytes that a fusion spares of each operand that it only slices, or only updates in place."""
    readers = defaultdict(list)
    for name, each in fusion.items():
        for operand in each.operands:
            readers[operand].append(name)

    def uses(name: str) -> Iterator[tuple[Instruction, bool]]:
        """Yields each instruction that reads the array under any shape, and whether as its first operand only."""
        for reader in readers[name]:
            if fusion[reader].operation == "bitcast":
                yield from uses(reader)
            else:
                yield fusion[reader], name not in fusion[reader].operands[1:]

    for name, parameter in fusion.items():
        used = list(uses(name)) if parameter.operation == "parameter" else []
        if not used or not all(is_first for _, is_first in used):
            continue
        if all(each.operation in _READS_A_PART for each, _ in used):
            yield max(0, parameter.size - sum(each.size for each, _ in used))
        elif all(each.operation in _WRITES_A_PART for each, _ in used):
            yield 2 * parameter.size - sum(
                fusion[each.operands[_WRITES_A_PART[each.operation]]].size for each, _ in used
            )
