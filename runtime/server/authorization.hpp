#pragma once

#include "wire/kit.hpp"

namespace muster {

/// What a route asks of its caller.
enum class Right {
  take_part,
  view,
  submit,
  /// To stop, change, download or delete a job.
  control,
};

/// `owner` submitted the job that the request is about; it matters only for `control`.
inline bool allowed(const Identity& caller, Right right, const Identity& owner) {
  if (right == Right::take_part) return caller.role == Role::site;
  switch (caller.role) {
    case Role::project_admin: return true;
    case Role::lead: return right != Right::control || caller.name == owner.name;
    case Role::org_admin:
      return right == Right::view || (right == Right::control && !caller.org.empty() && caller.org == owner.org);
    case Role::member: return right == Right::view;
    default: return false;
  }
}

}  // namespace muster
