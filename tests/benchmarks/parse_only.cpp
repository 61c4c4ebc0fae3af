// The yardstick for `fleet`: parses every file in a folder with the same JSON library, and does nothing else.
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape)
  std::size_t keys = 0;
  for (const auto& file : std::filesystem::directory_iterator(arguments[count - 1])) {
    std::string text(file.file_size(), '\0');
    std::ifstream(file.path()).read(text.data(), static_cast<std::streamsize>(text.size()));
    keys += nlohmann::json::parse(text).size();
  }
  return keys != 0 ? 0 : 1;
}
