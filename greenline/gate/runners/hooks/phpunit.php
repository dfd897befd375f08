<?php
// PHP runs this before every script. If that is PHPUnit, it asks for JUnit XML.

(function () {
    $words = $_SERVER['argv'] ?? [];
    if (!getenv('GREENLINE_REPORT') || !preg_match('/(^|\/)phpunit(\.phar)?$/', $words[0] ?? '')) {
        return;
    }
    if (preg_grep('/^(--log-junit|--version|--help|-h$|--list-)/', $words)) {
        return;
    }
    if (in_array('phpunit', explode(',', getenv('GREENLINE_WITHOUT') ?: ''))) {
        file_put_contents(__DIR__ . '/channel', "runner\tleft out\tphpunit\n");
        exit(0);
    }
    // A runner that a test starts is that test's business.
    putenv('GREENLINE_REPORT');
    unset($_SERVER['GREENLINE_REPORT'], $_ENV['GREENLINE_REPORT']);
    $folder = __DIR__ . '/xml.phpunit.' . bin2hex(random_bytes(6));
    mkdir($folder);
    file_put_contents("$folder/folder", getenv('GREENLINE_ROOT') . "\n" . getcwd());
    array_splice($_SERVER['argv'], 1, 0, ['--log-junit', "$folder/report.xml"]);
})();
