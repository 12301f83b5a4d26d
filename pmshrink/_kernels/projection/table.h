/* All the loops for one instruction set. Define LANES and NAME first. */
#include "vector_math.h"

#include "approach.h"
#include "likelihoods.h"
#include "panels.h"
#include "products.h"

#include "hazards.h"
#include "levels.h"
#include "triangles.h"

static const Loops table = {
    .name = NAME,
    .normal = {normal_loss, NULL, NULL, NULL},
    .logistic = {logistic_loss, logistic_saturated_loss, inverse_logit, logistic_derivatives},
    .poisson = {poisson_loss, poisson_saturated_loss, inverse_log, poisson_derivatives},
    .negative_binomial = {negative_binomial_loss, negative_binomial_saturated_loss, inverse_log,
                          negative_binomial_derivatives},
    .gamma = {gamma_loss, gamma_saturated_loss, inverse_log, gamma_derivatives},
    .hazards = {hazards_loss, hazards_saturated_loss, NULL, NULL},
    .levels = {NULL, entropy, NULL, NULL},
    .cut_loss = cut_loss,
    .cut_derivatives = cut_derivatives,
    .softmax_loss = softmax_loss,
    .softmax_derivatives = softmax_derivatives,
    .cholesky = cholesky,
    .solve_lower = solve_lower,
    .solve_upper = solve_upper,
    .follow_up = follow_up,
    .follow_causes = follow_causes,
    .combine = combine,
    .weigh = weigh,
    .dots = dots,
    .squares = squares,
    .cross = cross,
    .gram = gram,
    .to_floats = to_floats,
    .screen = screen,
    .lanes = FLOAT_LANES,
    .approach = approach,
};
