#include "base/system/costs.h"

const kiln_costs kiln_avx2_costs = {
    /* Estimates of a recent x86 core's throughput. */
    .instruction.simple = 0.4,
    .instruction.store = 1,
    .instruction.masked_store = 10,
    .instruction.gathered_lane = 2,
    .instruction.divide = 4,
    .instruction.look_up = 9,
    .instruction.call = 30,
    .instruction.branch = 0.7,
    .instruction.carried_value = 3,
    .instruction.chain_stall = 0.8,

    /* A core starts two multiply-adds and two loads in a cycle, and the former take four cycles. */
    .microkernel.multiply_add = 0.5,
    .microkernel.multiply_add_latency = 4,
    .microkernel.load = 0.5,

    /* Measured on Zen 3 as ratios: floats against a dense panel row, and bytes against a run of
       one, whose three instructions are estimated at one cycle. */
    .microkernel.listed_multiply_add = 0.75,
    .microkernel.narrow_bytes = {1, 0.79, 0.72},
    .microkernel.widened_bytes = 1.25,
    .microkernel.listed_bytes = 2.5,

    /* Estimates, just large enough to prefer the tile that loads less. */
    .microkernel.tile_vector = 0.15,
    .microkernel.tile_row = 0.1,
    .microkernel.shallow_tile_vector = 0.25,

    /* Estimates of the rates that convolutions reach inside a model. For floats that is 7/8 of the
       peak of 16 products in a cycle, and for fused bytes 7/8 of 64. */
    .convolution.float_product = 1.0 / 14,
    .convolution.word_product = 1.0 / 21,
    .convolution.widened_byte_product = 1.0 / 20,
    .convolution.saturating_byte_product = 1.0 / 31,
    .convolution.fused_byte_product = 1.0 / 56,
    .convolution.transformed_float = 0.9,
    .convolution.transformed_word = 0.6,
    .convolution.weight_byte = 0.2,

    /* Estimates, from lone poolings and convolutions that were timed both ways on Zen 3 and 5. */
    .window.term = 0.55,
    .window.unaligned_load = 1,
    .window.pixel = 2,
    .window.planar_row = 30,
    .window.transposed_element = 1.5,

    /* Estimates, as multiples of one product at the peak rate. */
    .element.memory = 6.0 / 16,
    .element.node = 1.0 / 16,
    .element.costly_node = 12.0 / 16,
    .element.product = 1.0 / 16,
    .element.window_tap = 2.0 / 16,
    .element.weight = 4.0 / 16,

    /* Estimates for a server. A parallel loop's start and end take a few trips of a cache line
       between cores, and then each helper needs one line to itself, to join and to leave. */
    .thread.barrier = 1500,
    .thread.barrier_per_thread = 300,
    .thread.takeover = 600,
};
