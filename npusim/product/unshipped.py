"""Real chips and cards that have no file in configs/, and the YAML that would describe each."""

from typing import NamedTuple


class _Chip(NamedTuple):
    nearest: str
    cube_cores: int
    vector_cores: int
    aicpus: int
    clock_mhz: int
    l2_mib: int
    hbm_gib: int
    hbm_tb_per_s: float


# From the vendor's platform files. They give no memory for a 910, and bandwidths only as rates for
# each core, so those are the nearest chip's, scaled by that rate.
_CHIPS = {
    "910b": _Chip("910", 30, 30, 6, 900, 32, 32, 1.2),
    "910proa": _Chip("910", 32, 32, 4, 1100, 32, 32, 1.2),
    "910prob": _Chip("910", 30, 30, 4, 1150, 32, 32, 1.2),
    "910premiuma": _Chip("910", 32, 32, 4, 1220, 32, 32, 1.2),
    "9109363": _Chip("910_9362", 20, 40, 6, 1500, 168, 32, 1.6),
    "950pr950z": _Chip("950pr_9579", 4, 8, 5, 1650, 16, 24, 0.2),
    "950pr957bx": _Chip("950pr_957b", 28, 56, 5, 1650, 112, 112, 1.4),
    "950pr957d": _Chip("950pr_9579", 28, 56, 5, 1650, 96, 96, 1.2),
    "950pr958b": _Chip("950pr_9579", 32, 64, 7, 1650, 112, 112, 1.4),
    "950pr9599": _Chip("950pr_9579", 36, 72, 6, 1800, 128, 128, 1.6),
    "950dt950x": _Chip("950dt", 8, 16, 5, 1650, 32, 24, 0.95),
    "950dt950y": _Chip("950dt", 8, 16, 5, 1650, 32, 16, 0.7),
    "950dt9571": _Chip("950dt", 28, 56, 7, 1650, 128, 144, 4),
    "950dt9572": _Chip("950dt", 28, 56, 7, 1650, 128, 96, 4),
    "950dt9573": _Chip("950dt", 28, 56, 5, 1650, 112, 126, 3.5),
    "950dt9574": _Chip("950dt", 28, 56, 5, 1650, 112, 84, 3.5),
    "950dt9575": _Chip("950dt", 28, 56, 7, 1650, 128, 96, 3.05),
    "950dt9576": _Chip("950dt", 28, 56, 7, 1650, 128, 64, 3.05),
    "950dt9577": _Chip("950dt", 28, 56, 5, 1650, 112, 84, 2.7),
    "950dt9578": _Chip("950dt", 28, 56, 5, 1650, 112, 56, 2.7),
    "950dt9581x": _Chip("950dt", 32, 64, 6, 1650, 128, 144, 4),
    "950dt9582x": _Chip("950dt", 32, 64, 6, 1650, 128, 96, 4),
    "950dt9583": _Chip("950dt", 32, 64, 7, 1650, 112, 126, 3.5),
    "950dt9584": _Chip("950dt", 32, 64, 7, 1650, 112, 84, 3.5),
    "950dt9585": _Chip("950dt", 32, 64, 6, 1650, 128, 96, 3.05),
    "950dt9586": _Chip("950dt", 32, 64, 6, 1650, 128, 64, 3.05),
    "950dt9587": _Chip("950dt", 32, 64, 7, 1650, 112, 84, 2.7),
    "950dt9588": _Chip("950dt", 32, 64, 7, 1650, 112, 56, 2.7),
    "950dt9591": _Chip("950dt", 36, 72, 6, 1800, 128, 144, 4),
    "950dt9592": _Chip("950dt", 36, 72, 6, 1800, 128, 96, 4),
    "950dt9595": _Chip("950dt", 36, 72, 6, 1800, 128, 96, 3.05),
    "950dt9596": _Chip("950dt", 36, 72, 6, 1800, 128, 64, 3.05),
    "950dt95a1": _Chip("950dt", 36, 72, 6, 1800, 128, 144, 4),
    "950dt95a2": _Chip("950dt", 36, 72, 6, 1800, 128, 96, 4),
}
_SAVE = "Save these lines as mine.yaml, and give that as the product:"


def chip_advice(key: str) -> str | None:
    """What to say of a real chip. `key` is its name in lower case, without separators."""
    if (chip := _CHIPS.get(key)) is None:
        return None
    what = "is a real chip that is not shipped."
    if key == "910b":
        what = "often means an Atlas A2: for that, name its chip, such as 910b2, 910b3 or 910b4. "
        what += "The Ascend910B itself is a first-generation chip that is not shipped."
    return f"""{what} {_SAVE}
  extends: {chip.nearest}
  clock: {chip.clock_mhz} MHz
  cube: {{cores: {chip.cube_cores}}}
  vector: {{cores: {chip.vector_cores}}}
  aicpu: {{cores: {chip.aicpus}}}
  l2: {{size: {chip.l2_mib} MiB}}
  hbm: {{size: {chip.hbm_gib} GiB, bandwidth: {chip.hbm_tb_per_s} TB/s}}  # an assumed bandwidth"""


def pcie_card_advice(chip: str) -> str:
    """The link is that of the PCIe cards in the device profiles of Ascend/msmodeling."""
    return f"""is an Atlas A2 card on PCIe, without the HCCS links of the shipped servers. {_SAVE}
  extends: {chip}  # the chip that `npu-smi info` shows: 910b4 has 32 GiB, and 910b4-1 has 64
  interconnect: {{mesh: false, server: {{bandwidth: 64 GB/s, latency: 0.2 us}}}}"""
