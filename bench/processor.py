"""Names the processor that a benchmark runs on."""

import re
from pathlib import Path

# A virtual machine often has a vague name, such as "AMD EPYC", but a true family and model.
# Each row is a vendor, a family, some of its models and their name. The first that matches counts.
CORES = [
    ("AuthenticAMD", 0x17, range(0x30), "AMD Zen"),
    ("AuthenticAMD", 0x17, range(0x100), "AMD Zen 2"),
    ("AuthenticAMD", 0x19, [*range(0x10), *range(0x20, 0x60)], "AMD Zen 3"),
    ("AuthenticAMD", 0x19, range(0x100), "AMD Zen 4"),
    ("AuthenticAMD", 0x1A, [*range(0x50), *range(0x60, 0x80)], "AMD Zen 5"),
    ("GenuineIntel", 6, [0x55], "Intel Skylake-SP"),
    ("GenuineIntel", 6, [0x6A, 0x6C], "Intel Ice Lake-SP"),
    ("GenuineIntel", 6, [0x8F], "Intel Sapphire Rapids"),
    ("GenuineIntel", 6, [0xCF], "Intel Emerald Rapids"),
]
INSTRUCTION_SETS = {"avx512_vnni": "AVX-512, VNNI", "avx512f": "AVX-512", "avx2": "AVX2"}


def name_from(cpuinfo: str) -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", cpuinfo, re.MULTILINE))
    identity = fields["vendor_id"], int(fields["cpu family"])
    known = (
        name
        for vendor, family, models, name in CORES
        if (vendor, family) == identity and int(fields["model"]) in models
    )
    sets = (title for flag, title in INSTRUCTION_SETS.items() if flag in fields["flags"].split())
    return f"{next(known, fields['model name'])} ({next(sets, 'SSE')})"


def processor_name() -> str:
    return name_from(Path("/proc/cpuinfo").read_text())


def timed_on(threads: int) -> str:
    return f"Timed with {threads} threads on {processor_name()}."
