#pragma once

#include "scripts/script.hpp"

namespace muster::python {

/// The results that a server's script knows of, by number. It gets a result's tensors only when it asks for them, and
/// maps those that lie in a file. The other half is python/muster/server/_results.py.
class LentResults {
 public:
  /// Returns what the script is told of the result at once. `task_data` is what it answers. In a relay that is the
  /// result before it, whose number is then `after`.
  Json add(Result result, Payload task_data, std::optional<std::int64_t> after = {});
  const Result& result(std::int64_t number) const { return find(number).result; }
  const Payload& task_data(std::int64_t number) const { return find(number).task_data; }
  /// Whether two results answer the very same tensors.
  bool answer_the_same(std::int64_t one, std::int64_t other) const;
  std::vector<Result> results(const std::vector<std::int64_t>& numbers) const;
  /// As weights, whatever the site has sent. Those of the task's that it has left out are as it got them.
  std::vector<Tensor> tensors_of(std::int64_t number) const;

  /// Answers the request for a result's tensors. Returns the descriptor of the file that they lie in, or -1 if they
  /// have been written into the request's memory.
  int hand_over(const Message& request, Json& reply) const;
  /// Forgets the rest. A place in a file is used again once its result is gone, so one that the script maps must stay.
  void keep_only(const std::vector<std::int64_t>& mapped);

 private:
  struct Lent {
    Result result;
    Payload task_data;
    std::optional<std::int64_t> after;
  };
  /// Throws InputError for a result of an earlier call.
  const Lent& find(std::int64_t number) const;

  std::map<std::int64_t, Lent> lent_;
  /// Those up to this number are of earlier calls.
  std::int64_t expired_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace muster::python
