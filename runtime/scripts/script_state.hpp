#pragma once

#include "scripts/script.hpp"

namespace muster::python {

/// What one run of a script loads and saves, in the job's durable state on its machine. It has named parts, so that a
/// framework's patch and the script itself keep out of each other's way. The other half is python/muster/_state.py.
class ScriptState {
 public:
  /// Answers the message "load". Between tasks `context` is null, and the script gets what it last loaded or saved.
  Json load(const Message& request, Context* context);
  void save(const Message& message, Context& context);
  void begin_task() { in_task_ = true; }
  void end_task();
  /// Whether the script holds state that has not counted, as after a failed round, and will not load it again.
  bool is_stale(Context& context) const;

 private:
  struct Held {
    Payload state;
    bool loaded_in_this_task = false;
    bool loads_in_each_task = false;
  };
  std::map<std::string, Held> parts_;
  bool in_task_ = false;
  bool first_task_ = true;
};

}  // namespace muster::python
