#pragma once

#include "model_reader.hpp"

namespace muster::boosting {

/// The evaluation of a whole model on the split that the task names, with any scorecard that it asks for.
Payload score_model(const ParsedModel& model, const std::string& dataset, Context& context);

}  // namespace muster::boosting
