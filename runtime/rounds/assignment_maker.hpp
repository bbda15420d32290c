#pragma once

#include "rounds/open_attempt.hpp"

namespace muster {

/// Makes the assignments of one task: it filters the task's data, passes it through the protocols, and encodes it.
class AssignmentMaker {
 public:
  /// `needs_all` says whether the task needs a result from every site that it goes to.
  AssignmentMaker(OpenAttempt& attempt, const Task& task, TaskInfo info, bool needs_all)
      : attempt_(attempt), task_(task), info_(std::move(info)), needs_all_(needs_all) {}

  /// Posts the site's assignment, and returns its id and its task. If a filter throws, the site's answer is that
  /// failure.
  std::pair<std::uint64_t, std::shared_ptr<const PostedTask>> post(const std::string& site, const Payload& data,
                                                                   const std::shared_ptr<std::size_t>& places = {});
  /// The next call brings other data.
  void forget_encodings() { shared_.clear(); }

 private:
  /// An assignment for the site, with the versions of its state, but with no task yet.
  Assignment address(const std::string& site) const;
  /// The task as this site gets it. Sites that get the same share one encoding. What the filters throw, passes.
  std::shared_ptr<const PostedTask> encode(const std::string& site, const Payload& data);
  /// Tells edges what to do with the results.
  void instruct_edges(proto::Task& message) const;

  OpenAttempt& attempt_;
  const Task& task_;
  const TaskInfo info_;
  const bool needs_all_;
  /// By the filters that they went through, and whose personal model they have.
  std::map<std::pair<std::vector<Filter*>, std::string>, std::shared_ptr<const PostedTask>> shared_;
};

}  // namespace muster
