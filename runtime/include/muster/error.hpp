#pragma once

#include <stdexcept>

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

/// Thrown by a component at a site, ends that site's run. Any other exception fails only the current task.
class FatalError : public Error {
 public:
  using Error::Error;
};

/// Thrown by a controller or an aggregator, fails this attempt at the round: the committed model stands, and the
/// runtime tries again. Any other exception fails the job.
class RoundFailed : public Error {
 public:
  using Error::Error;
};

}  // namespace muster
