#pragma once

#include <stdexcept>
#include <string>

namespace muster {

/// An operation failed. The message says what failed and why, for a person to read.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A file, option or argument is wrong. Commands exit with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A fault in a site's data. The message is the cause alone, which may go to the server, so it holds no cell's value
/// and no file's name. Those are in the detail, which the site's own log and commands show.
class DataError : public InputError {
 public:
  /// The detail reads "WHERE: CAUSE (MORE)".
  DataError(const std::string& where, const std::string& cause, const std::string& more = {})
      : InputError(cause), detail_(where + ": " + cause + (more.empty() ? "" : " (" + more + ")")) {}
  const char* detail() const { return detail_.what(); }

 private:
  std::runtime_error detail_;
};

/// Thrown by a component at a site, ends that site's run. Any other exception fails only the current task.
class FatalError : public Error {
 public:
  using Error::Error;
};

/// Thrown by an executor, has its site sit the task out. That is no failure, and the controller decides whether to go
/// on without the site. The message completes "it declines: ", and must hold nothing of the data.
class TaskDeclined : public Error {
 public:
  using Error::Error;
  /// Begins the cause that the controller sees.
  static constexpr const char* prefix = "it declines: ";
};

/// The sites that a job needs will not take part, so that no other attempt could succeed.
class SitesDeclined : public Error {
 public:
  using Error::Error;
};

/// Thrown by a controller or an aggregator, fails this attempt at the round: the committed model stands, and the
/// runtime tries again. Any other exception fails the job.
class RoundFailed : public Error {
 public:
  using Error::Error;
};

/// The same, but the round is used up, since no other attempt at it can succeed.
class RoundSkipped : public RoundFailed {
 public:
  using RoundFailed::RoundFailed;
};

/// The same, but nothing is wrong with the round, as when a helper process was killed. It starts again at once with the
/// same cohort, and does not count as a failure.
class RoundInterrupted : public RoundFailed {
 public:
  using RoundFailed::RoundFailed;
};

}  // namespace muster
