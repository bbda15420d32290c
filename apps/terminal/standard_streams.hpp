#pragma once

#include <cstdio>

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <muster/error.hpp>

namespace muster::cli {

/// Puts /dev/null in the place of a closed stdin, stdout or stderr, whose number the next file would otherwise get.
inline void fill_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
}

/// Whether the stream is a pipe that nobody reads any more, as after `| head`.
inline bool reader_has_gone(std::FILE* stream) {
  pollfd out{.fd = fileno(stream)};
  return poll(&out, 1, 0) > 0 && (out.revents & POLLERR) != 0;
}

class NoReader : public Error {
 public:
  NoReader() : Error("nobody reads the output any more") {}
};

/// Throws Error if anything that was printed to stdout is lost.
inline void require_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw Error("cannot write to stdout; its disk may be full");
}

}  // namespace muster::cli
