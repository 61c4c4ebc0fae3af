// Small questions to ask of a list.
#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

namespace gpuprobe::inline util {

/// The first item that passes `test`, or null.
template <class Items, class Test>
auto* first_where(Items&& items, Test test) {
  const auto found = std::find_if(items.begin(), items.end(), test);
  return found == items.end() ? nullptr : &*found;
}

template <class Items, class Test>
bool any_where(const Items& items, Test test) {
  return std::any_of(std::begin(items), std::end(items), test);
}

template <class Items, class Value>
bool includes(const Items& items, const Value& value) {
  return std::find(std::begin(items), std::end(items), value) != std::end(items);
}

template <class T>
void append(std::vector<T>& items, std::vector<T> more) {
  items.insert(items.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

}  // namespace gpuprobe::inline util
