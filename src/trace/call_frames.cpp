#include "gpuprobe/trace/call_frames.hpp"

#include "gpuprobe/util/reader.hpp"

// The formats are those of DWARF 4, section 6.4, with the LSB's changes for .eh_frame and .eh_frame_hdr.
namespace gpuprobe::trace {
namespace {

/// Throws Error at the end of its bytes.
class DwarfCursor {
 public:
  explicit DwarfCursor(std::string bytes) : bytes_(std::move(bytes)) {}

  [[nodiscard]] bool done() const { return at_ >= bytes_.size(); }
  void skip(std::uint64_t size) { at_ += bytes_at(bytes_, at_, size).size(); }

  template <class T>
  T fixed() {
    return value_at<T>(bytes_, std::exchange(at_, at_ + sizeof(T)));
  }

  std::int64_t leb128(bool is_signed = false) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 56; shift += 7) {
      const auto byte = fixed<std::uint8_t>();
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if ((byte & 0x80U) == 0) {
        value |= is_signed && (byte & 0x40U) != 0 ? ~std::uint64_t{0} << (shift + 7) : 0;
        return static_cast<std::int32_t>(value);
      }
    }
    throw Error("a number is too long");
  }

  void skip_block() { skip(static_cast<std::uint64_t>(leb128())); }

  std::string text() {
    std::string found(string_at(bytes_, at_));
    skip(found.size() + 1);
    return found;
  }

 private:
  std::string bytes_;
  std::size_t at_ = 0;
};

DwarfCursor frame_record(const binary::ElfFile& elf, std::uint64_t address) {
  return DwarfCursor(elf.read(
      address + 4, std::min<std::size_t>(value_at<std::uint32_t>(elf.read(address, 4), 0), 1 * MiB)));
}

class RuleBuilder {
 public:
  RuleBuilder(int machine, DwarfCursor& common)
      : sp_(machine == EM_AARCH64 ? 31 : 7), fp_(machine == EM_AARCH64 ? 29 : 6) {
    common.skip(5);
    const std::string augmentation = common.text();
    code_unit_ = common.leb128();
    data_unit_ = common.leb128(true);
    return_column_ = common.fixed<std::uint8_t>();
    if (!augmentation.starts_with('z') || contains(augmentation, "S")) {
      throw Error("a signal frame, or an unknown kind");
    }
    common.skip_block();
    run(common, INT32_MAX);
    initial_ = state_;
  }

  /// Follows the instructions that apply `distance` bytes into the function.
  std::optional<FrameRule> run(DwarfCursor& cursor, std::int64_t distance) {
    while (!cursor.done() && distance >= 0) {
      const auto code = cursor.fixed<std::uint8_t>();
      const std::int64_t operand = code & 0x3FU;
      if (code >= 0xC0) {
        restore(operand);
      } else if (code >= 0x80) {
        save(operand, cursor.leb128() * data_unit_);
      } else {
        distance -= (code >= 0x40 ? operand : extended(code, cursor)) * code_unit_;
      }
    }
    return state_.base == sp_ || state_.base == fp_
               ? std::optional(FrameRule{state_.offset, state_.base == fp_, state_.fp_at, state_.return_at})
               : std::nullopt;
  }

 private:
  struct State {
    std::int64_t base = -1;
    std::int64_t offset = 0;
    std::optional<std::int64_t> fp_at;
    std::optional<std::int64_t> return_at;
  };

  void save(std::int64_t column, std::optional<std::int64_t> place) {
    state_.fp_at = column == fp_ ? place : state_.fp_at;
    state_.return_at = column == return_column_ ? place : state_.return_at;
  }

  void restore(std::int64_t column) { save(column, column == fp_ ? initial_.fp_at : initial_.return_at); }

  /// Returns how far the instruction advances.
  std::int64_t extended(std::uint8_t code, DwarfCursor& cursor) {
    switch (code) {
      case 0x00:  // nop
      case 0x2D:  // negate_ra_state
        return 0;
      case 0x02:
        return cursor.fixed<std::uint8_t>();
      case 0x03:
        return cursor.fixed<std::uint16_t>();
      case 0x04:
        return cursor.fixed<std::uint32_t>();
      case 0x0A:  // remember_state
        remembered_.push_back(state_);
        return 0;
      case 0x0B:  // restore_state
        state_ = remembered_.empty() ? State() : remembered_.back();
        remembered_.resize(std::max<std::size_t>(remembered_.size(), 1) - 1);
        return 0;
      case 0x0F:  // def_cfa_expression
        cursor.skip_block();
        state_.base = -1;
        return 0;
      default:
        with_operand(code, cursor.leb128(code == 0x13), cursor);
        return 0;
    }
  }

  void with_operand(std::uint8_t code, std::int64_t first, DwarfCursor& cursor) {
    switch (code) {
      case 0x05:  // offset_extended
      case 0x11:  // offset_extended_sf
        return save(first, cursor.leb128(code == 0x11) * data_unit_);
      case 0x06:  // restore_extended
        return restore(first);
      case 0x07:  // undefined
      case 0x08:  // same_value
        return save(first, std::nullopt);
      case 0x0C:  // def_cfa
        state_.offset = cursor.leb128();
        [[fallthrough]];
      case 0x0D:  // def_cfa_register
        state_.base = first;
        return;
      case 0x0E:  // def_cfa_offset
      case 0x13:  // def_cfa_offset_sf
        state_.offset = code == 0x13 ? first * data_unit_ : first;
        return;
      case 0x2E:  // GNU_args_size
        return;
      default:
        throw Error("a rule that needs more registers");
    }
  }

  std::int64_t sp_;
  std::int64_t fp_;
  std::int64_t code_unit_ = 1;
  std::int64_t data_unit_ = 1;
  std::int64_t return_column_ = 0;
  State state_;
  State initial_;
  std::vector<State> remembered_;
};

std::optional<FrameRule> search_frame_table(const binary::ElfFile& elf, std::uint64_t header,
                                            std::uint64_t address) {
  // Linkers write only this form: a sorted table of 4-byte offsets from the header.
  const std::string head = elf.read(header, 12);
  if (!head.starts_with("\x01\x1B\x03\x3B")) {
    return std::nullopt;
  }
  const auto table_value = [&](std::uint64_t row, std::uint64_t column) {
    return header + static_cast<std::uint64_t>(
                        value_at<std::int32_t>(elf.read(header + 12 + 8 * row + 4 * column, 4), 0));
  };
  std::uint64_t low = 0;
  for (std::uint64_t high = value_at<std::uint32_t>(head, 8); low + 1 < high;) {
    (table_value((low + high) / 2, 0) <= address ? low : high) = (low + high) / 2;
  }
  const std::uint64_t record = table_value(low, 1);
  DwarfCursor function = frame_record(elf, record);
  DwarfCursor common = frame_record(elf, record + 4 - function.fixed<std::uint32_t>());
  function.skip(4);
  const std::uint64_t distance = address - table_value(low, 0);
  if (distance >= function.fixed<std::uint32_t>()) {
    return std::nullopt;
  }
  function.skip_block();
  return RuleBuilder(elf.machine(), common).run(function, static_cast<std::int64_t>(distance));
}

}  // namespace

std::optional<FrameRule> frame_rule_at(const binary::ElfFile& elf, std::uint64_t address) {
  try {
    const Elf64_Phdr* header = elf.segment(PT_GNU_EH_FRAME);
    return header != nullptr ? search_frame_table(elf, header->p_vaddr, address) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace gpuprobe::trace
