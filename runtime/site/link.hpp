#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include <muster/component.hpp>

#include "core/base/file.hpp"

namespace muster {

/// The topic with which an agent answers each `ready`, once it has passed on the reports before it.
inline constexpr std::string_view caught_up = "caught_up";

/// The socket between an agent and its worker, which carries messages of any size. Any thread may send; one receives.
class Link {
 public:
  static std::pair<Descriptor, Descriptor> make_ends();
  explicit Link(Descriptor socket);

  /// A message for a peer that has gone is lost.
  void send(const std::string& message);
  /// Whether receive() would return at once, after waiting up to `time` for that.
  bool ready(Duration time) const;
  /// Nothing once the link has closed.
  std::optional<std::string> receive();
  /// Makes receive() return.
  void stop_receiving();

 private:
  Descriptor socket_;
  std::mutex sending_;
};

}  // namespace muster
