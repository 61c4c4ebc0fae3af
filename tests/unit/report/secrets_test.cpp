#include "gpuprobe/report/secrets.hpp"

#include <gtest/gtest.h>

namespace gpuprobe::report {
namespace {

constexpr const char* forty_hex_digits = "0123456789abcdef0123456789abcdef01234567";

/// Spells out the long values that the tables abbreviate.
std::string spelled_out(std::string_view text) {
  return replace_all(replace_all(text, "{hex}", forty_hex_digits), "{body}",
                     "Qw7RtYuIoPaSdFgHjKlZxCvBnM4qWeRtYu");
}

using Rewriting = std::pair<const char*, const char*>;

TEST(Secrets, AreMaskedInALineOfShell) {
  const std::vector<Rewriting> cases{
      {"serve --db.password s3 --port 80", "serve --db.password <secret> --port 80"},
      {"serve --wandbKey=s3", "serve --wandbKey=<secret>"},
      {"serve --api-keys s3 s4 --port 80", "serve --api-keys <secret> --port 80"},
      {"serve --password 'two words' x", "serve --password '<secret>' x"},
      {"HF_TOKEN=s3 python app.py", "HF_TOKEN=<secret> python app.py"},
      {"curl -u bob:s3 example.org", "curl -u bob:<secret> example.org"},
      {"curl -H 'Authorization: Basic s3' x", "curl -H 'Authorization: <secret>' x"},
      {"curl -H 'X-Api-Key: abc'", "curl -H 'X-Api-Key: <secret>'"},
      {"os.environ['OPENAI_API_KEY']='s3'", "os.environ['OPENAI_API_KEY']='<secret>'"},
      {"setdefault('HF_TOKEN', 's3')", "setdefault('HF_TOKEN', '<secret>')"},
      {R"(a --config "{\"api_key\": \"s3\"}")", R"(a --config "{\"api_key\": \"<secret>\"}")"},
      {R"({"password":"s3","n":1})", R"({"password":"<secret>","n":1})"},
      {"postgres://bob:s3@db/x", "postgres://<secret>@db/x"},
      {"postgres://bob:ab/s3@db/x", "postgres://<secret>@db/x"},
      {"AccountName=a;AccountKey=s3==;Suffix=b", "AccountName=a;AccountKey=<secret>;Suffix=b"},
      {"wandb login {hex} && python a.py", "wandb login <secret> && python a.py"},
      {"docker login -p s3 && mkdir -p out", "docker login -p <secret> && mkdir -p out"},
      {"use {body}+ab== here", "use <secret> here"},
      {"fetch hf_{body}", "fetch <secret>"},
      {"fetch glpat-aB3-cD4_eF5-gH6_iJ7k", "fetch <secret>"},
      {"fetch eyJhbGciOiJIUzI1NiJ9.e30.c2ln x", "fetch <secret> x"},
  };
  for (const auto& [line, expected] : cases) {
    EXPECT_EQ(mask_secrets_in_command(spelled_out(line)), expected);
    EXPECT_EQ(mask_secrets_in_command(expected), expected);
  }
}

TEST(Secrets, AreNotSeenInOrdinaryCommands) {
  for (const char* line :
       {"python hf_train_Llama3.py", "python hf_{body}.py", "python -u train.py", "python -u app.py:main",
        "docker run -u 1000:1000 -p 80:80 app", "launch --use-auth-token train.py", "launch --no-auth serve",
        "launch --token --verbose", "serve --max-tokens 512 --tokenizer gpt2 --token-file /run/t",
        "serve --revision {hex}", "serve --model-revision={hex}", "serve org/model@{hex}",
        "serve /cache/snapshots/{hex}/config.json", "pull docker://image:tag@sha256:{hex}",
        "git checkout {hex}", "ADD file:{hex} in /", "pip install git+https://example.org:8443/a.git@main",
        "columns = ['key', 'value']", "std::token::parse"}) {
    EXPECT_EQ(mask_secrets_in_command(spelled_out(line)), spelled_out(line));
  }
}

TEST(Secrets, TakeAWholeArgument) {
  const std::vector<std::pair<Strings, Strings>> cases{
      {{"a", "--password", "two words", "b"}, {"a", "--password", "<secret>", "b"}},
      {{"a", "--password=two; words", ""}, {"a", "--password=<secret>", ""}},
      {{"env", "TOKEN=two words", "a"}, {"env", "TOKEN=<secret>", "a"}},
      {{"sh", "-c", "TOKEN=s3 python a.py"}, {"sh", "-c", "TOKEN=<secret> python a.py"}},
      {{"curl", "-u", "bob:s3"}, {"curl", "-u", "bob:<secret>"}},
      {{"a", "--api-keys", "s3", "s4", "--x"}, {"a", "--api-keys", "<secret>", "<secret>", "--x"}},
      {{"a", "--revision", forty_hex_digits}, {"a", "--revision", forty_hex_digits}},
      {{"a", forty_hex_digits}, {"a", "<secret>"}},
      {{"a", "--token"}, {"a", "--token"}},
      {{}, {}},
  };
  for (const auto& [given, expected] : cases) {
    Strings arguments = given;
    mask_secret_arguments(arguments);
    EXPECT_EQ(arguments, expected);
  }
}

TEST(Secrets, NeedMoreEvidenceOutsideCommands) {
  const std::vector<Rewriting> cases{
      {"at token.py:12.", "at token.py:12."},
      {"in get_token:12.", "in get_token:12."},
      {"cannot read token: No such file", "cannot read token: No such file"},
      {"m/hf_Llama3_8B_instruct/k.so", "m/hf_Llama3_8B_instruct/k.so"},
      {"It ran a --token <secret>.", "It ran a --token <secret>."},
      {"password: hunter2", "password: *"},
      {"https://example.org/?token=abc&x=1", "https://example.org/?token=*&x=1"},
      {"/data/hf_{body}/k.so", "/data/*/k.so"},
  };
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(mask_secrets(spelled_out(text), [](std::string_view /*secret*/) { return "*"; }), expected);
  }
}

}  // namespace
}  // namespace gpuprobe::report
