#pragma once

#include <muster/plugin.hpp>

// SCAFFOLD's half at the server. The control variate c travels as tensors beside the model's, and a site returns them
// changed by its own variate's change, so that filters treat them as they do the update.

namespace muster::controllers {

/// The model, with c.
Payload with_controls(Round& round);

/// Takes the control variates out of `results`, and adds their changes to c over the number of the job's sites.
void absorb_controls(Round& round, std::vector<Result>& results);

}  // namespace muster::controllers
