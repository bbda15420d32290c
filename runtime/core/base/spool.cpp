#include "core/base/spool.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <map>
#include <mutex>

#include "core/base/file.hpp"

namespace muster {
namespace {

/// Linux lets one thread at a time write to a file, so results that arrive together go to different ones.
constexpr std::size_t spool_files = 4;
/// Less than this is not worth a system call for each use.
constexpr std::size_t least_spooled_tensor = std::size_t{16} << 10U;
/// The allocator keeps what is freed, and larger blocks would fragment its heap.
constexpr std::size_t largest_tensor_in_memory = std::size_t{4} << 20U;

Spool*& spool_in_use() {
  thread_local Spool* spool = nullptr;
  return spool;
}

}  // namespace

struct Spool::Space {
  struct Lane {
    File file;
    std::size_t end = 0;
  };
  std::deque<Lane> lanes;
  std::mutex mutex;
  std::size_t results_in_memory = 0;
  std::size_t tensors_in_memory = 0;
  std::size_t extents = 0;
  /// Where the free extents begin, by size. Sizes are powers of two so that they can be reused; the files are sparse.
  std::multimap<std::size_t, std::pair<const File*, std::size_t>> free;
};

class Spool::Extent {
 public:
  /// Needs the space's lock held.
  Extent(std::shared_ptr<Space> space, std::size_t size) : space_(std::move(space)), size_(std::bit_ceil(size)) {
    if (auto extent = space_->free.extract(size_)) {
      std::tie(file_, start_) = extent.mapped();
      return;
    }
    Space::Lane& lane = space_->lanes[space_->extents++ % space_->lanes.size()];
    file_ = &lane.file;
    start_ = std::exchange(lane.end, lane.end + size_);
  }
  Extent(const Extent&) = delete;
  Extent& operator=(const Extent&) = delete;
  ~Extent() {
    const std::scoped_lock lock(space_->mutex);
    space_->free.emplace(size_, std::pair(file_, start_));
  }

  Bytes::Place place() const { return {file_->descriptor(), start_}; }

  /// The file may end where the writing has.
  void read(std::size_t offset, std::span<std::byte> out) const {
    const std::size_t stored = std::clamp(written_.load(), offset, offset + out.size()) - offset;
    file_->read(start_ + offset, out.first(stored));
    std::ranges::fill(out.subspan(stored), std::byte{0});
  }

  void write(std::size_t offset, std::span<const std::byte> bytes) {
    file_->write(start_ + offset, bytes);
    for (std::size_t seen = written_; seen < offset + bytes.size();)
      if (written_.compare_exchange_weak(seen, offset + bytes.size())) break;
  }

 private:
  const std::shared_ptr<Space> space_;
  const std::size_t size_;
  const File* file_ = nullptr;
  std::size_t start_ = 0;
  std::atomic<std::size_t> written_ = 0;
};

Spool::Use::Use(Spool* spool) : before_(std::exchange(spool_in_use(), spool)) {}

Spool::Use::~Use() { spool_in_use() = before_; }

Bytes Bytes::reserve(std::size_t size) {
  return spool_in_use() != nullptr ? spool_in_use()->room_for_tensor(size) : allocate(size);
}

Spool::Spool(const std::filesystem::path& folder) : space_(std::make_shared<Space>()) {
  while (space_->lanes.size() < spool_files) space_->lanes.push_back({File::unnamed(folder)});
}

Bytes Spool::room_for_result(std::size_t size) {
  return room(size, largest_result_in_memory, &Space::results_in_memory);
}

Bytes Spool::room_for_tensor(std::size_t size) {
  return size < least_spooled_tensor ? Bytes::allocate(size)
                                     : room(size, largest_tensor_in_memory, &Space::tensors_in_memory);
}

Bytes Spool::room(std::size_t size, std::size_t largest_in_memory, std::size_t Space::* in_memory) {
  std::unique_lock lock(space_->mutex);
  if (size <= largest_in_memory && (*space_).*in_memory + size <= total_in_memory) {
    (*space_).*in_memory += size;
    lock.unlock();
    const auto give_back = [space = space_, in_memory, size](const void*) {
      const std::scoped_lock held(space->mutex);
      (*space).*in_memory -= size;
    };
    return Bytes::allocate(size, std::shared_ptr<const void>(nullptr, give_back));
  }
  const auto extent = std::make_shared<Extent>(space_, size);
  lock.unlock();
  return Bytes::lazy(size, std::bind_front(&Extent::read, extent), extent->place(),
                     std::bind_front(&Extent::write, extent));
}

}  // namespace muster
