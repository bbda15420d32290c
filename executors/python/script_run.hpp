#pragma once

// The other half of this protocol is python/muster/client/_session.py.

#include "scripts/script.hpp"
#include "scripts/script_state.hpp"

namespace muster::python {

struct RunSetup {
  ScriptSetup script;
  /// What init() tells the script.
  Json info;
  Duration init_timeout;
  /// A folder for copies of the site's data and state, which is removed at the run's end.
  std::filesystem::path scratch;
  /// The entries that the script has been given, by name.
  std::map<std::string, Json> datasets;

  /// Writes what the script needs of a dataset, unless that has been done.
  const Json& entry_of(const std::string& dataset, Context& context);
  /// Nothing can be added to a sandbox once it runs, so this puts in these datasets beforehand.
  void lay_out(const std::vector<std::string>& declared, Context& context);
};

/// One life of a site's script, which answers task after task. After an exception it is of no further use.
class ScriptRun {
 public:
  explicit ScriptRun(RunSetup setup);
  ~ScriptRun();

  /// What a retry cannot mend is a FatalError.
  Payload answer(const std::string& task, const Payload& data, Context& context, const AbortSignal& abort);
  bool is_stale(Context& context) const { return state_.is_stale(context); }
  /// Tells the script that the job has ended, and gives it `time` to exit.
  void end(Context& context, Duration time);
  void stop(Context& context) { script_.stop(context); }

 private:
  using Clock = std::chrono::steady_clock;
  struct Task {
    Json message;
    std::vector<Tensor> tensors;
  };

  std::optional<Message> next_message(Context& context, const std::function<bool()>& give_up);
  Message await_result(Context& context, const AbortSignal& abort);
  [[noreturn]] void explain_silence(const AbortSignal& abort);
  void serve(Message message, Context& context);
  Json dataset(const std::string& name, Context& context);
  /// Gives each process that waits for a task the next one that it has not had.
  void hand_out();

  RunSetup setup_;
  const std::string name_;

  Script script_;
  ScriptState state_;
  std::optional<Clock::time_point> init_due_;
  /// The latest tasks, by number. A rank other than 0 may ask for one after rank 0 has answered it.
  std::map<std::int64_t, Task> tasks_;
  std::int64_t task_count_ = 0;
  /// By rank: the number of the last task that it has had, and its request for the next.
  std::map<int, std::int64_t> had_;
  std::map<int, Message> waiting_;
  /// What has come after a result, and is for the next task to deal with.
  std::optional<Message> put_off_;
  bool in_task_ = false;
  bool over_ = false;
};

}  // namespace muster::python
