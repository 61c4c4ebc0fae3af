// Deaths on a GPU that had too little free memory, or that allowed no further process.
#include "gpuprobe/diagnose/limit_rules.hpp"
#include "gpuprobe/report/thresholds.hpp"

namespace gpuprobe::diagnose {
namespace {

using Occasion = GpuMemoryReading::Occasion;

/// The GPU that the dead process failed on, and what is known of who else used it.
class GpuCase {
 public:
  GpuCase(const Report& report, const Start& start)
      : report_(report), limits_(start.limits), failure_(start.failure.value()), reading_(telling_reading()) {
    find_board_used();
    for (const GpuHolder& holder : limits_.gpu_holders) {
      if (board_ != nullptr && holder.pci_bus_id == board_->pci_bus_id) {
        holders_.push_back(&holder);
      }
    }
  }

  [[nodiscard]] std::optional<DeathCause> cause() const {
    if (failed_with(cuda::ErrorCode::device_unavailable) && board_ != nullptr && board_->exclusive == true) {
      return exclusive_cause();
    }
    const bool failed_to_pin = failure_.failed_call && contains(failure_.failed_call->call, "Host");
    const bool was_refused =
        failed_with(cuda::ErrorCode::out_of_memory) || failure_.is_about(ErrorTopic::gpu_memory);
    if ((was_refused && !failed_to_pin) || gave_up_by_itself()) {
      return memory_cause();
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] bool failed_with(cuda::ErrorCode code) const {
    return failure_.failed_call && failure_.failed_call->code == code;
  }

  /// The dead process's latest refusal that it did not make up for, or else its latest reading. A worker may
  /// have had the refusal, and handed the error to it.
  [[nodiscard]] const GpuMemoryReading* telling_reading() const {
    const auto is_refusal = [](const GpuMemoryReading& one) {
      return one.occasion == Occasion::failed_allocation || one.occasion == Occasion::failed_context;
    };
    const auto rank_of = [&](const GpuMemoryReading& one) {
      const bool is_own = one.pid == failure_.pid;
      const bool is_blamed = is_refusal(one) && (!one.recovered || failure_.failed_call);
      return std::tuple(is_own && is_blamed, is_blamed && failure_.failed_call, is_own, one.at);
    };
    const auto best = std::max_element(
        limits_.gpu_memory.begin(), limits_.gpu_memory.end(),
        [&](const GpuMemoryReading& a, const GpuMemoryReading& b) { return rank_of(a) < rank_of(b); });
    return best != limits_.gpu_memory.end() ? &*best : nullptr;
  }

  void find_board_used() {
    if (!report_.driver) {
      return;
    }
    const std::vector<Board>& boards = report_.driver->boards;
    board_ = boards.size() == 1 ? &boards.front() : first_where(boards, [&](const Board& board) {
      return reading_ != nullptr && board.pci_bus_id == reading_->pci_bus_id;
    });
    // NVML's figures are for a whole board, and say nothing about one of its MIG instances.
    if (board_ != nullptr && board_->mig_enabled) {
      board_ = nullptr;
    }
  }

  [[nodiscard]] bool has_figures() const { return reading_ != nullptr && reading_->total_bytes != 0; }

  [[nodiscard]] std::uint64_t total() const {
    if (has_figures()) {
      return reading_->total_bytes;
    }
    return board_ != nullptr ? board_->memory_bytes.value_or(0) : 0;
  }

  /// The command's own processes have gone by the time that NVML is asked, and their memory with them.
  [[nodiscard]] std::uint64_t held_by_others() const {
    std::uint64_t bytes = board_ != nullptr ? board_->used_memory_bytes.value_or(0) : 0;
    for (const GpuHolder* holder : holders_) {
      bytes -= std::min(bytes, holder->kind == GpuHolder::Kind::own ? holder->bytes.value_or(0) : 0);
    }
    return has_figures() ? std::min(bytes, reading_->total_bytes - reading_->free_bytes) : bytes;
  }

  /// What was in use before the command's first allocation on the GPU, its own contexts included.
  [[nodiscard]] std::optional<std::uint64_t> held_at_first() const {
    std::optional<std::uint64_t> bytes;
    for (const GpuMemoryReading& one : limits_.gpu_memory) {
      if (one.total_bytes != 0 && one.pci_bus_id == reading_->pci_bus_id) {
        bytes = std::min(bytes.value_or(UINT64_MAX), one.total_bytes - one.free_bytes);
      }
    }
    return bytes;
  }

  [[nodiscard]] std::uint64_t asked() const { return reading_ != nullptr ? reading_->asked_bytes : 0; }

  [[nodiscard]] std::uint64_t notable_part() const {
    return thresholds::part_of(total(), thresholds::notable_gpu_share);
  }
  [[nodiscard]] std::uint64_t large_part() const {
    return thresholds::part_of(total(), thresholds::large_gpu_share);
  }

  /// Whether that much more would have been enough. A program that loads many tensors would have needed more
  /// than its last one, and a GPU is never quite empty.
  [[nodiscard]] bool would_have_helped(std::uint64_t bytes) const {
    const bool covers_request = !has_figures() || asked() <= reading_->free_bytes + bytes;
    return total() != 0 && bytes >= notable_part() && covers_request &&
           (bytes >= large_part() || asked() != 0);
  }

  /// For a message that is not a known one.
  [[nodiscard]] bool gave_up_by_itself() const {
    const bool just_asked = reading_ != nullptr && reading_->pid == failure_.pid &&
                            reading_->occasion == Occasion::query && failure_.at - reading_->at <= Seconds(2);
    const bool names_gpu = failure_.shows(ErrorSign::gpu);
    const bool names_lack = failure_.shows(ErrorSign::lack) && failure_.shows(ErrorSign::memory) &&
                            !failure_.shows(ErrorSign::host_memory);
    const bool is_taken = total() != 0 && held_by_others() >= large_part();
    return names_lack && ((just_asked && (names_gpu || is_taken)) || (names_gpu && is_taken));
  }

  [[nodiscard]] std::string gpu_name() const {
    const Gpu* gpu = first_where(report_.gpus, [&](const Gpu& one) {
      return reading_ != nullptr && one.pci_bus_id == reading_->pci_bus_id;
    });
    if (gpu != nullptr) {
      return gpu_label(gpu->index);
    }
    const bool is_one_of_several = board_ != nullptr && report_.driver->boards.size() > 1;
    return is_one_of_several ? "the GPU at " + board_->pci_bus_id : "the GPU";
  }

  [[nodiscard]] std::vector<const GpuHolder*> foreign_holders() const {
    std::vector<const GpuHolder*> foreign = holders_;
    std::erase_if(foreign, [](const GpuHolder* holder) { return holder->kind == GpuHolder::Kind::own; });
    std::stable_sort(foreign.begin(), foreign.end(),
                     [](const GpuHolder* a, const GpuHolder* b) { return a->bytes > b->bytes; });
    return foreign;
  }

  static std::string holder_name(const GpuHolder& holder) {
    return fmt::format("{} (pid {})", holder.program, holder.pid);
  }

  /// With the verb: "another process holds".
  [[nodiscard]] std::string who_holds() const {
    const std::vector<const GpuHolder*> foreign = foreign_holders();
    if (foreign.size() > 1) {
      return fmt::format("{} other processes hold", foreign.size());
    }
    if (foreign.empty() || foreign.front()->kind == GpuHolder::Kind::unseen) {
      return "another process holds";
    }
    const bool is_orphan = foreign.front()->kind == GpuHolder::Kind::orphan;
    return fmt::format("{}, {}, holds", is_orphan ? "an orphan of an earlier start" : "another process",
                       holder_name(*foreign.front()));
  }

  static std::string holder_evidence(const GpuHolder& holder) {
    const std::string share = holder.bytes ? "holds " + format_bytes(*holder.bytes) : "uses the GPU";
    if (holder.kind == GpuHolder::Kind::unseen) {
      return fmt::format(
          "NVML's pid {} {}. That is the host's number, or a process that this user cannot see.", holder.pid,
          share);
    }
    const bool is_orphan = holder.kind == GpuHolder::Kind::orphan;
    return fmt::format("{} {}.{}", holder_name(holder), share,
                       is_orphan ? " Its parent has gone, and it runs this program in this directory." : "");
  }

  void blame_holders(Finding& finding) const {
    constexpr std::size_t most_named = 4;
    std::vector<const GpuHolder*> foreign = foreign_holders();
    foreign.resize(std::min(foreign.size(), most_named));
    Strings orphans;
    for (const GpuHolder* holder : foreign) {
      finding.evidence.push_back(holder_evidence(*holder));
      if (holder->kind == GpuHolder::Kind::orphan) {
        orphans.push_back(std::to_string(holder->pid));
      }
    }
    Strings local;
    for (const GpuHolder& holder : limits_.gpu_holders) {
      if (holder.pci_bus_id.empty() && holder.kind != GpuHolder::Kind::own) {
        const bool is_orphan = holder.kind == GpuHolder::Kind::orphan;
        local.push_back(holder_name(holder) + (is_orphan ? ", an orphan of an earlier start" : ""));
      }
    }
    if (!local.empty()) {
      finding.evidence.push_back(fmt::format("Here, a GPU is in use by {}.", listing(local, most_named)));
    }
    finding.remedy = "End that process, or choose a free GPU with CUDA_VISIBLE_DEVICES.";
    if (!orphans.empty()) {
      finding.remedy = "If nothing needs the orphan, end it:";
      finding.commands = {"kill " + join(orphans, " ")};
    }
  }

  [[nodiscard]] std::string request_evidence() const {
    if (reading_ != nullptr && reading_->occasion == Occasion::failed_context) {
      return fmt::format("There was no room for the context of {}.", failure_.name);
    }
    if (!has_figures() || reading_->occasion == Occasion::first_allocation) {
      return failure_.failed_call
                 ? fmt::format("{} returned CUDA error 2 (out of memory).", failure_.failed_call->call)
                 : "No allocation was seen to fail; the program's error says that memory is short.";
    }
    const std::string free =
        fmt::format("{} of {} free", format_bytes(reading_->free_bytes), format_bytes(reading_->total_bytes));
    if (reading_->occasion == Occasion::query) {
      return fmt::format("The program checked by itself, found {}, and gave up.", free);
    }
    return fmt::format("{} was refused, with {}.",
                       asked() != 0 ? "An allocation of " + format_bytes(asked()) : "An allocation", free);
  }

  void blame_others(std::uint64_t held, Finding& finding) const {
    blame_holders(finding);
    const double share = static_cast<double>(held) / static_cast<double>(total());
    if (share >= 0.74 && share <= 0.77 && foreign_holders().size() <= 1 && finding.commands.empty()) {
      finding.evidence.emplace_back("That is three quarters of the GPU, which JAX reserves by default.");
      finding.remedy += " If it uses JAX, start it with:";
      finding.commands = {"export XLA_PYTHON_CLIENT_PREALLOCATE=false"};
    }
  }

  /// Adds the evidence and the remedy, and returns who has the memory, or an empty text.
  std::string explain_use(Finding& finding) const {
    constexpr std::uint64_t own_contexts = 2 * GiB;
    const std::string whole = format_bytes(total());
    if (would_have_helped(held_by_others())) {
      blame_others(held_by_others(), finding);
      return fmt::format("{} {} of {}", who_holds(), format_bytes(held_by_others()), whole);
    }
    if (!has_figures()) {
      finding.evidence.emplace_back(board_ != nullptr
                                        ? "Afterwards, other processes held little or none of it."
                                        : "What held the memory was not recorded.");
      finding.remedy =
          "See with `nvidia-smi` whether another process holds memory. If none does, ask for less.";
      return "";
    }
    const std::uint64_t at_first = held_at_first().value_or(0);
    if (at_first >= own_contexts && at_first >= large_part() && would_have_helped(at_first)) {
      finding.remedy = "Find with `nvidia-smi` what else uses the GPU, or start once that has ended.";
      return fmt::format("{} of {} was in use before this program allocated any", format_bytes(at_first),
                         whole);
    }
    finding.remedy = "Ask for less, as with a smaller model, batch or cache, or use more or larger GPUs.";
    if (asked() > total()) {
      return fmt::format("it asked for {}, and the GPU has {}", format_bytes(asked()), whole);
    }
    const std::uint64_t used = reading_->total_bytes - reading_->free_bytes;
    if (held_by_others() >= notable_part()) {
      finding.evidence.push_back(fmt::format("Other processes hold {}, but that would not have been enough.",
                                             format_bytes(held_by_others())));
    }
    return fmt::format("this program itself holds {} of {}", format_bytes(used - held_by_others()), whole);
  }

  [[nodiscard]] DeathCause memory_cause() const {
    Finding finding = make_finding(Code::gpu_out_of_memory, gpu_name(), "", {request_evidence()});
    const std::string use = explain_use(finding);
    finding.summary = fmt::format("{} is out of memory{}{}", gpu_name(), use.empty() ? "" : ": ", use);
    std::string reason = fmt::format("{} ran out of memory on {}{}{}", failure_.name, gpu_name(),
                                     use.empty() ? "" : "; ", use);
    return {std::move(finding), std::move(reason)};
  }

  [[nodiscard]] DeathCause exclusive_cause() const {
    Finding finding = make_finding(
        Code::gpu_exclusive, gpu_name(), fmt::format("{} is in exclusive compute mode", gpu_name()),
        {fmt::format("{} returned CUDA error 46 (busy or unavailable).", failure_.failed_call->call)});
    if (board_->prohibited) {
      finding.summary = fmt::format("the compute mode of {} prohibits every process", gpu_name());
      finding.remedy = "Set the default mode, as root:";
      finding.commands = {fmt::format("nvidia-smi -i {} -c 0", board_->pci_bus_id)};
    } else if (foreign_holders().empty()) {
      finding.summary = fmt::format("the compute mode of {} allowed no further process", gpu_name());
      finding.remedy = "Give each process a GPU of its own.";
    } else {
      finding.summary += fmt::format(", and {} it", who_holds());
      blame_holders(finding);
    }
    if (finding.commands.empty()) {
      finding.remedy += " Or set the default mode, as root:";
      finding.commands = {fmt::format("nvidia-smi -i {} -c 0", board_->pci_bus_id)};
    }
    std::string reason = finding.summary;
    return {std::move(finding), std::move(reason)};
  }

  const Report& report_;
  const Limits& limits_;
  const StartFailure& failure_;
  /// Either may be null.
  const GpuMemoryReading* reading_;
  const Board* board_ = nullptr;
  std::vector<const GpuHolder*> holders_;
};

}  // namespace

std::optional<DeathCause> gpu_memory_behind_death(const Report& report, const Start& start) {
  return GpuCase(report, start).cause();
}

}  // namespace gpuprobe::diagnose
