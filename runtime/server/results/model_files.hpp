#pragma once

#include <map>
#include <string>

#include "core/job/job_spec.hpp"
#include "server/jobs/job_archive.hpp"

namespace muster {

inline constexpr const char* adapter_file = "adapter_model.safetensors";

/// If the job's first model came from Hugging Face, makes the result load with `from_pretrained`: adds the settings,
/// marks the models as PyTorch's, and gives an adapter the name that PEFT looks for. Returns the names of what it has
/// added.
std::vector<std::string> complete_model_folder(JobArchive::Snapshot& snapshot, const JobSpec& spec);

}  // namespace muster
