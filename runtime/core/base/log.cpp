#include "core/base/log.hpp"

#include <array>
#include <atomic>
#include <cstdlib>

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>
#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "core/base/file.hpp"
#include "core/base/secrets.hpp"

namespace muster {
namespace {

spdlog::level::level_enum spdlog_level(LogLevel level) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return levels.at(static_cast<std::size_t>(level));
}

constexpr const char* format_variable = "MUSTER_JSON_LOGS";

std::atomic<int> times_reopened = 0;

/// Keeps a file and three earlier ones, of 16 MiB each.
class ServiceFile final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit ServiceFile(std::string path) : path_(std::move(path)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (const int now = times_reopened; std::exchange(opened_at_, now) != now || !file_) {
      file_.emplace(path_, std::size_t{16} << 20U, 3);
      file_->set_formatter(formatter_->clone());
    }
    file_->log(message);
  }
  void flush_() override {
    if (file_) file_->flush();
  }

  std::string path_;
  int opened_at_ = 0;
  std::optional<spdlog::sinks::rotating_file_sink_st> file_;
};

class JsonLines final : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& message, spdlog::memory_buf_t& out) override {
    const auto text = [](spdlog::string_view_t view) { return std::string(view.data(), view.size()); };
    const nlohmann::ordered_json line{{"time", fmt::format("{:%FT%TZ}", std::chrono::floor<Duration>(message.time))},
                                      {"level", text(spdlog::level::to_string_view(message.level))},
                                      {"source", text(message.logger_name)},
                                      {"message", text(message.payload)}};
    out.append(line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  }
  std::unique_ptr<formatter> clone() const override { return std::make_unique<JsonLines>(); }
};

}  // namespace

LogFormat read_log_format(Options& config) {
  return config.choice("log_format", {"text", "json"}, "the log's format; json gives one object on each line") == "json"
             ? LogFormat::json
             : LogFormat::text;
}

void use_log_format(LogFormat format) {
  if (format == LogFormat::json) setenv(format_variable, "1", 1);  // NOLINT(concurrency-mt-unsafe)
}

void reopen_logs() { ++times_reopened; }

std::string printable(std::string_view text) {
  // fmt's debug format escapes controls and invalid UTF-8. Its quotes, and its escapes of them, are not wanted.
  const std::string escaped = fmt::format("{:?}", text);
  std::string shown;
  for (std::size_t i = 1; i + 1 < escaped.size(); ++i) {
    if (escaped[i] == '\\' && (escaped[i + 1] == '"' || escaped[i + 1] == '\\')) ++i;
    shown += escaped[i];
  }
  return shown;
}

std::string format_time(std::int64_t unix_time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(unix_time)); }

Log::Log(const std::string& name, const std::filesystem::path& file, bool quiet, Keeping keeping)
    : logger_(std::make_shared<spdlog::logger>(name)) {
  if (!quiet) logger_->sinks().push_back(std::make_shared<spdlog::sinks::stderr_sink_mt>());
  if (!file.empty()) {
    // A log can quote a site's data, so the file is private before its first line.
    File::appending(file);
    if (keeping == Keeping::rotated)
      logger_->sinks().push_back(std::make_shared<ServiceFile>(file.string()));
    else
      logger_->sinks().push_back(std::make_shared<spdlog::sinks::basic_file_sink_mt>(file.string()));
  }
  logger_->set_pattern("%Y-%m-%d %H:%M:%S.%eZ %l [%n] %v", spdlog::pattern_time_type::utc);
  if (logs_are_json()) logger_->set_formatter(std::make_unique<JsonLines>());
  logger_->set_level(secure_getenv("MUSTER_DEBUG") != nullptr ? spdlog::level::debug : spdlog::level::info);
  logger_->flush_on(spdlog::level::info);
}

void Log::write(LogLevel level, std::string_view message) const {
  if (logger_) logger_->log(spdlog_level(level), printable(without_secrets(message)));
}

Log Log::named(const std::string& name) const {
  Log copy;
  if (logger_) copy.logger_ = logger_->clone(name);
  return copy;
}

bool logs_are_json() { return secure_getenv(format_variable) != nullptr; }

std::string current_error_in_detail() {
  try {
    throw;
  } catch (const DataError& error) {
    return without_secrets(error.detail());
  } catch (...) {
    return current_error();
  }
}

std::string current_error() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return "there is not enough memory";
  } catch (const std::exception& error) {
    return without_secrets(error.what());
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

}  // namespace muster
