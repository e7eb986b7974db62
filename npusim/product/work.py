"""The work that the library's closed kernels do for each row, element or thread."""

from npusim.product.section import Positive, Section, Whole


class Work(Section):
    """`_values` counts `scalar.element_cycles`, and `_gathers` lanes of a gather instruction."""

    indexed_row_values: Positive
    token_values: Positive
    ragged_token_values: Positive
    offset_table_values: Whole
    far_element_values: Whole
    coordinate_values: Whole
    picked_values: Positive
    scatter_row_values: Whole
    stored_values: Positive
    added_values: Positive
    atomic_row_values: Positive
    blended_values: Positive
    tap_values: Positive
    broadcast_values: Whole
    channel_values: Whole
    group_values: Whole
    norm_row_values: Whole
    winner_values: Whole
    scan_line_values: Whole
    operations_per_value: Whole
    sorted_row_values: Whole
    merging_values: Whole
    padding_values: Whole
    thread_gathers: Whole
    line_load_gathers: Whole
    line_store_gathers: Whole
    atomic_byte_gathers: Positive
    wide_atomic_gathers: Whole
    tap_gathers: Whole
    pooled_gathers: Whole
    gcd_round_instructions: Whole
    gcd_aicpu_operations: Whole
