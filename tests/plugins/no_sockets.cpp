// Linked into a test program, this has the kernel kill it if it opens a socket, or starts a process or a thread.

#include <cstddef>
#include <cstdlib>
#include <vector>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

namespace {

[[gnu::constructor]] void forbid_sockets_and_processes() {
  std::vector<sock_filter> rules{BPF_STMT(BPF_LD + BPF_W + BPF_ABS, offsetof(seccomp_data, nr))};
  for (const unsigned call : {SYS_socket, SYS_socketpair, SYS_clone, SYS_clone3, SYS_execve}) {
    rules.push_back(BPF_JUMP(BPF_JMP + BPF_JEQ + BPF_K, call, 0, 1));
    rules.push_back(BPF_STMT(BPF_RET + BPF_K, SECCOMP_RET_KILL_PROCESS));
  }
  rules.push_back(BPF_STMT(BPF_RET + BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<unsigned short>(rules.size()), rules.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    std::abort();
}

}  // namespace
